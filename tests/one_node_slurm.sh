#!/bin/sh
# Run a command beside a one-node SLURM. Start it under `unshare`, so that the daemons see only a loopback of
# their own, and end with it.
set -eu
state=$(mktemp -d)
trap 'rm -r "$state"' EXIT
chmod 755 "$state"
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo # glibc resolves no name on a host that has only 127.0.0.1

mungekey --create --keyfile "$state/munge.key"
munged --force --key-file "$state/munge.key" --socket "$state/munge.socket" --pid-file "$state/munge.pid" \
    --log-file "$state/munge.log" --seed-file "$state/munge.seed"
export SLURM_CONF="$state/slurm.conf"
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket=$state/munge.socket
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
JobCompType=jobcomp/filetxt
JobCompLoc=$PWD/finished-jobs.txt
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=all Nodes=localhost Default=YES MaxTime=INFINITE State=UP
END
slurmctld
slurmd
until sinfo --noheader --format %t 2>/dev/null | grep -q idle; do sleep 0.2; done
"$@"

"""The options that say where work runs."""

import argparse
import logging
from collections.abc import Iterator
from contextlib import contextmanager


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("where it runs (by default, on this machine's threads)")
    place = group.add_mutually_exclusive_group()
    place.add_argument("--workers", type=int, metavar="N", help="start N worker processes on this machine")
    place.add_argument("--scheduler", metavar="ADDRESS", help="use a running Dask scheduler")
    group.add_argument("--memory-limit", default="auto", metavar="SIZE", help="for each of --workers, such as 3GB")
    group.add_argument(
        "--dashboard", default="127.0.0.1:0", metavar="HOST:PORT", help="where --workers shows Dask's dashboard"
    )
    group.add_argument("--tls-ca-file", metavar="FILE", help="the authority that signed the scheduler's certificate")
    group.add_argument("--tls-cert", metavar="FILE", help="this client's certificate")
    group.add_argument("--tls-key", metavar="FILE", help="its private key")


@contextmanager
def connected(options: argparse.Namespace) -> Iterator[None]:
    if options.workers is None and options.scheduler is None:
        yield
        return
    from dseg.tasks.clusters import local_cluster, remote_client

    if options.scheduler is not None:
        with remote_client(options.scheduler, options.tls_ca_file, options.tls_cert, options.tls_key):
            yield
        return
    with local_cluster(options.workers, options.memory_limit, options.dashboard) as cluster, cluster.get_client():
        if not options.dashboard.endswith(":0"):
            logging.getLogger("dseg").info("dashboard: %s", cluster.dashboard_link)
        yield

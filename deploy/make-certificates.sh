#!/bin/sh
# Make a private authority, and one certificate that a cluster's scheduler, workers and clients share.
set -eu
folder=${1:?usage: make-certificates.sh NEW_FOLDER}
umask 077
mkdir "$folder"
cd "$folder"
key="-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
openssl req -x509 $key -days 365 -subj "/CN=dseg authority" -keyout ca-key.pem -out ca.pem \
    -addext "keyUsage=critical,keyCertSign" 2>/dev/null
openssl req -x509 $key -days 365 -subj "/CN=dseg" -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca-key.pem \
    -addext "basicConstraints=critical,CA:FALSE" 2>/dev/null
# With the authority's key gone, nobody can sign a further way in.
rm ca-key.pem

# shellcheck shell=bash
# The Dockerfile builds, and the image serves a lock. The base is Debian with its redis-server,
# given the user, the folder and the kind of entry point that the official images have.
. packaging/tests/support.sh

export BUILDAH_ISOLATION=chroot
buildah() { command buildah --root "$WORK/images" --runroot "$WORK/run" --storage-driver vfs "$@"; }

base=$(buildah from scratch)
buildah add --quiet "$base" "$CACHE/debian.tar" / >/dev/null
buildah run "$base" install -d -o 999 -g 999 /data
buildah config --workingdir /data --entrypoint '["redis-server"]' --cmd '' \
  --env PATH=/usr/local/bin:/usr/bin:/bin "$base"
buildah commit --quiet --rm "$base" base >/dev/null

# TARGET can be outside the checkout, where the Dockerfile would not find the tarballs.
mkdir -p "$WORK/context/target"
cp -r .dockerignore deploy "$WORK/context"
cp -r "$TARGET/dist" "$WORK/context/target"
buildah build --quiet --pull-never --build-arg BASE=localhost/base --tag dlock \
  --file "$WORK/context/deploy/docker/Dockerfile" "$WORK/context" >/dev/null

container=$(buildah from --pull-never localhost/dlock)
run() { buildah run --user 999:999 "$container" "$@" </dev/null; }

format='{{range .OCIv1.Config.Entrypoint}}{{.}} {{end}}{{range .OCIv1.Config.Cmd}}{{.}} {{end}}'
read -ra default <<<"$(buildah inspect --type image --format "$format" localhost/dlock)"
run "${default[@]}" >"$WORK/log" &
serves run dlock
stop_server
wait

run dlock-node /usr/local/share/dlock/server.conf >"$WORK/log" &
wait_until is_up
says $'\n1$' redis-cli CONFIG GET dlock.confirm-replicas

#!/usr/bin/env bash
# Installs what the examples need, inside this checkout: any of `python`, `node`, `go` and
# `java`. It also compiles the Go and Java programs. A copy of each input is kept, so that
# there is nothing to do until one changes.
set -euo pipefail
cd "$(dirname "$0")/../examples"
built=$PWD/../target/examples

npm_install() {
  make --silent --no-print-directory -C ../clients/node dist/index.js
  local inputs=(package-lock.json ../clients/node/dist/*)
  if cat "${inputs[@]}" | cmp -s - node_modules/.installed; then return; fi
  npm ci --ignore-scripts --no-audit --no-fund --loglevel error
  cat "${inputs[@]}" >node_modules/.installed
}

go_build() {
  local inputs=(go/go.mod go/go.sum go/*.go go/*/*.go)
  if cat "${inputs[@]}" | cmp -s - "$built/go/.inputs"; then return; fi
  ../scripts/setup.sh go
  (cd go && CGO_ENABLED=0 go build -buildvcs=false -o "$built/go/" ./...)
  cat "${inputs[@]}" >"$built/go/.inputs"
}

# Usage: maven_install POM FOLDER
maven_install() {
  if command -v javac >/dev/null && cmp -s "$1" "$2/.installed"; then return; fi
  ../scripts/setup.sh java
  rm -rf "$2"
  mvn --batch-mode --quiet --strict-checksums --file "$1" \
    dependency:copy-dependencies -DoutputDirectory="$2"
  cp "$1" "$2/.installed"
}

java_build() {
  local inputs=(java/pom.xml java/*.java) classes=$built/java/classes
  maven_install java/pom.xml "$built/java/lib"
  if cat "${inputs[@]}" | cmp -s - "$classes/.inputs"; then return; fi
  rm -rf "$classes"
  javac --release 17 -cp "$built/java/lib/*" -d "$classes" java/*.java
  cat "${inputs[@]}" >"$classes/.inputs"
}

for name in "$@"; do
  case $name in
    python) make --silent --no-print-directory -C ../clients/python build ;;
    node) npm_install ;;
    go) go_build ;;
    java) java_build ;;
    *)
      echo "usage: scripts/examples.sh [python] [node] [go] [java]"
      exit 64
      ;;
  esac
done >&2

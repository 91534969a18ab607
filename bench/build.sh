#!/usr/bin/env bash
# build.sh PEER: installs what the peer needs, leaves its driver in $BUILD/bench/bin, and prints
# its version. build.sh baseline COMMIT: the same for chime at that commit, given by its hash.
# Run it from the top of the checkout.
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

mkdir -p "$BUILD/bench/bin"
out=$(realpath "$BUILD/bench")
cflags=(-O2 -g -flto -DNDEBUG -D_GNU_SOURCE -Wall -Wextra -pthread)
harness=(bench/c/workloads.c bench/c/measure.c)

debian_version() {
	dpkg-query -Wf '${source:Upstream-Version}' "$1" 2>/dev/null || echo unknown
}

# forge FOLDER PROGRAM PACKAGE: a toolchain that is newer than Debian's, from conda-forge.
forge() {
	[[ -x $1/bin/$2 ]] && return
	command -v micromamba >/dev/null || die "needs micromamba to fetch $3, or a copy at $1"
	micromamba create -qy -p "$1" --override-channels -c conda-forge "$3" ||
		die "micromamba could not install $3 at $1"
}

# wrapper PEER COMMAND...: makes a driver of a command.
wrapper() {
	printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "${@:2}")" >"$out/bin/$1"
	chmod +x "$out/bin/$1"
}

# jvm PEER CLASS JDK JARS [JAVA_OPTION...]
# The heap is touched at start, or its first page faults would fall in the timed pass.
jvm() {
	local classes=$out/classes/$1
	"$3/bin/javac" -Xlint:all,-path -d "$classes" -cp "$classes$4" \
		bench/jvm/Workloads.java "bench/jvm/$2.java"
	wrapper "$1" "$3/bin/java" -XX:+UseParallelGC -Xms2g -Xmx8g -Xmn1g -XX:+AlwaysPreTouch \
		"${@:5}" -cp "$classes$4" "$2"
	version=$("$3/bin/javac" --version)
	version=${version#javac }
}

debian_jdk17() {
	echo "/usr/lib/jvm/java-17-openjdk-$(dpkg --print-architecture)"
}

# has_slack INCLUDE_FOLDER: whether that chime.h has the pool's .slack, which 0.1.0 lacks.
has_slack() {
	gcc -fsyntax-only -include "$1/chime.h" -xc - 2>/dev/null \
		<<<'struct chime_config config = { .slack = 1 };'
}

# chime_drivers SOURCE FOLDER SUFFIX: builds the library in SOURCE under $BUILD/FOLDER, and links
# this checkout's drivers to it. It is a release build, installed as users install it. The archive
# is linked, as for libev and libevent.
chime_drivers() {
	local prefix chime driver
	prefix=$(realpath "$BUILD/$2")/prefix
	need_toolchain
	configure "$2/library" "$1" --buildtype=release -Dc_args=-g --prefix="$prefix" --libdir=lib
	compile "$2/library"
	meson install --quiet --no-rebuild -C "$BUILD/$2/library"
	read -ra chime < <(pkg-config --libs liburing liburcu-bp)
	chime=(-I"$prefix/include" "$prefix/lib/libchime.a" "${chime[@]}")
	driver=(gcc "${cflags[@]}" "${harness[@]}" bench/c/chime.c "${chime[@]}")
	"${driver[@]}" -o "$out/bin/chime$3"
	"${driver[@]}" -o "$out/bin/chime-spin$3" -DSPIN=50000
	rm -f "$out/bin/chime-slack$3"
	if has_slack "$prefix/include"; then
		"${driver[@]}" -o "$out/bin/chime-slack$3" -DSLACK=1000000
	fi
	gcc "${cflags[@]}" bench/patterns/*.c bench/c/measure.c "${chime[@]}" \
		-o "$out/bin/chime-patterns$3"
	version=$("$out/bin/chime-patterns$3" version)
}

build_chime() {
	chime_drivers . bench ""
}

build_baseline() {
	local folder=bench/baseline/$1
	mkdir -p "$BUILD/$folder/source"
	git archive "$1" | tar -xC "$BUILD/$folder/source"
	chime_drivers "$BUILD/$folder/source" "$folder" -baseline
}

build_libev() {
	need gcc libc6-dev libev-dev
	gcc "${cflags[@]}" -fno-strict-aliasing "${harness[@]}" bench/c/libev.c -l:libev.a -lm \
		-o "$out/bin/libev"
	version=$(debian_version libev-dev)
}

build_libevent() {
	need gcc libc6-dev libevent-dev
	gcc "${cflags[@]}" "${harness[@]}" bench/c/libevent.c \
		-l:libevent_pthreads.a -l:libevent_core.a -o "$out/bin/libevent"
	version=$(debian_version libevent-dev)
}

build_asio() {
	need g++ libasio-dev
	g++ -std=c++17 "${cflags[@]}" -c bench/c/asio.cc -o "$out/asio.o"
	gcc "${cflags[@]}" "${harness[@]}" "$out/asio.o" -lstdc++ -lm -o "$out/bin/asio"
	version=$(debian_version libasio-dev)
}

build_jdk17() {
	need openjdk-17-jdk-headless
	jvm jdk17 Jdk17 "$(debian_jdk17)" ""
}

build_jdk25() {
	local jdk=${BENCH_JDK25:-$out/jdk25}
	forge "$jdk" javac openjdk=25
	jvm jdk25 Jdk25 "$jdk" "" -XX:+UseCompactObjectHeaders
}

build_netty() {
	need openjdk-17-jdk-headless libnetty-java
	jvm netty Netty "$(debian_jdk17)" \
		:/usr/share/java/netty-common.jar:/usr/share/java/jctools-core.jar
	version="$(debian_version libnetty-java) on JDK $version"
}

build_go() {
	local root=${BENCH_GO:-$out/go} go
	forge "$root" go 'go-nocgo>=1.25'
	go=(env -u GOROOT CGO_ENABLED=0 GOTOOLCHAIN=local GOPROXY=off GOCACHE="$out/go-cache"
		"$root/bin/go")
	"${go[@]}" build -o "$out/go-driver" bench/go/main.go
	wrapper go env GOGC=400 "$out/go-driver"
	version=$("${go[@]}" env GOVERSION)
	version=${version#go}
}

# Built in a copy, as cargo writes its lock file beside the manifest.
build_tokio() {
	need librust-tokio-dev
	command -v cargo >/dev/null || need cargo
	cp -rp bench/tokio "$out"
	cargo build -q --release --offline --manifest-path "$out/tokio/Cargo.toml" \
		--target-dir "$out/tokio/target" --config 'source.crates-io.replace-with="debian"' \
		--config 'source.debian.directory="/usr/share/cargo/registry"'
	cp "$out/tokio/target/release/driver" "$out/bin/tokio"
	version="$(debian_version librust-tokio-dev) with $(rustc --version | cut -d' ' -f1,2)"
}

declare -F "build_${1:-}" >/dev/null || die "there is no peer '${1:-}'"
"build_$1" "${@:2}" >&2
echo "$version"

#!/usr/bin/env bash
# build.sh PEER: installs what the peer needs, leaves its driver in $BUILD/bench/bin, and prints
# its version. build.sh chime DRIVER...: the same for those of chime's drivers. build.sh baseline
# COMMIT DRIVER...: the same for chime at that commit, given by its hash.
# Run it from the top of the checkout.
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

mkdir -p "$BUILD/bench/bin"
out=$(realpath "$BUILD/bench")
cflags=(-O2 -g -flto -DNDEBUG -D_GNU_SOURCE -Wall -Wextra -pthread)
harness=(bench/c/{main,timers,tasks,loops,measure}.c)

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

# cxx_driver OUTPUT SOURCE [OPTION...]: the workloads are C, so they are compiled apart.
cxx_driver() {
	gcc "${cflags[@]}" -r "${harness[@]}" -o "$out/harness.o"
	g++ -std=c++17 "${cflags[@]}" -Wno-missing-field-initializers -o "$out/bin/$1" \
		"$out/harness.o" "${@:2}"
}

# rust_driver PEER: built in a copy, as cargo writes its lock file beside the manifest.
rust_driver() {
	need "librust-$1-dev"
	command -v cargo >/dev/null || need cargo
	install -CD -m644 "bench/$1/Cargo.toml" "$out/$1/Cargo.toml"
	install -CD -m644 "bench/$1/src/main.rs" "$out/$1/src/main.rs"
	cargo build -q --release --offline --manifest-path "$out/$1/Cargo.toml" \
		--target-dir "$out/$1/target" --config 'source.crates-io.replace-with="debian"' \
		--config 'source.debian.directory="/usr/share/cargo/registry"'
	cp "$out/$1/target/release/driver" "$out/bin/$1"
	version="$(debian_version "librust-$1-dev") with $(rustc --version | cut -d' ' -f1,2)"
}

# has STRUCT FIELD: whether the chime.h under $prefix has it.
has() {
	gcc -fsyntax-only -include "$prefix/include/chime.h" -xc - 2>/dev/null \
		<<<"int size = sizeof(((struct $1 *)0)->$2);"
}

# chime_driver DRIVER OUTPUT: makes nothing if the library under $prefix is too old for the driver.
chime_driver() {
	local link=(gcc "${cflags[@]}" -o "$out/bin/$2")
	local pooled=("${link[@]}" "${harness[@]}" bench/c/chime.c "${chime[@]}")
	local looped=("${link[@]}" "${harness[@]}" bench/c/chime_loop.c "${chime[@]}")
	rm -f "$out/bin/$2"
	case $1 in
	chime) "${pooled[@]}" ;;
	chime-spin) "${pooled[@]}" -DSPIN=50000 ;;
	chime-slack) ! has chime_config slack || "${pooled[@]}" -DSLACK=1000000 ;;
	chime-fd) "${looped[@]}" ;;
	chime-wake) ! has chime_config wake || "${looped[@]}" -DWAKE ;;
	chime-patterns) "${link[@]}" bench/patterns/*.c bench/c/measure.c "${chime[@]}" ;;
	chime-cxx)
		[[ -f $prefix/include/chime.hpp ]] || return 0
		need g++
		cxx_driver "$2" bench/c/chime_cxx.cc "${chime[@]}"
		;;
	*) die "there is no driver '$1'" ;;
	esac
}

# chime_drivers SOURCE FOLDER SUFFIX DRIVER...: builds the library in SOURCE under $BUILD/FOLDER,
# and links this checkout's drivers to it. It is a release build, installed as users install it.
# The archive is linked, as for libev, libevent and libuv.
chime_drivers() {
	local prefix chime driver
	prefix=$(realpath "$BUILD/$2")/prefix
	need_toolchain
	configure "$2/library" "$1" --buildtype=release -Dc_args=-g --prefix="$prefix" --libdir=lib
	compile "$2/library"
	meson install --quiet --no-rebuild -C "$BUILD/$2/library"
	read -ra chime < <(pkg-config --libs liburing liburcu-bp)
	chime=(-I"$prefix/include" "$prefix/lib/libchime.a" "${chime[@]}")
	has chime_task done_on || chime+=(-DNO_DONE_ON)
	has chime_task group || chime+=(-DNO_GROUPS)
	for driver in "${@:4}"; do
		chime_driver "$driver" "$driver$3"
	done
	gcc -pthread bench/c/chime_version.c "${chime[@]}" -o "$prefix/version"
	version=$("$prefix/version")
}

# The path is absolute, so that a tree that was set up from another checkout is made anew.
build_chime() {
	chime_drivers "$PWD" bench "" "$@"
}

build_baseline() {
	local folder=bench/baseline/$1
	mkdir -p "$BUILD/$folder/source"
	git archive "$1" | tar -xC "$BUILD/$folder/source"
	chime_drivers "$BUILD/$folder/source" "$folder" -baseline "${@:2}"
}

build_libuv() {
	local libuv
	need gcc libc6-dev pkg-config libuv1-dev
	read -ra libuv < <(pkg-config --libs libuv-static)
	gcc "${cflags[@]}" "${harness[@]}" bench/c/libuv.c "${libuv[@]}" -o "$out/bin/libuv"
	version=$(debian_version libuv1-dev)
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
	cxx_driver asio bench/c/asio.cc
	version=$(debian_version libasio-dev)
}

build_tbb() {
	need g++ libtbb-dev
	cxx_driver tbb bench/c/tbb.cc -ltbb
	version=$(debian_version libtbb-dev)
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

build_tokio() {
	rust_driver tokio
}

build_rayon() {
	rust_driver rayon
}

declare -F "build_${1:-}" >/dev/null || die "there is no peer '${1:-}'"
"build_$1" "${@:2}" >&2
echo "$version"

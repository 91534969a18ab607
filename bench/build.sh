#!/usr/bin/env bash
# build.sh PEER: installs what the peer needs, leaves its driver in $BUILD/bench/bin, and prints
# its version. build.sh chime DRIVER...: the same for those of chime's drivers. build.sh baseline
# COMMIT DRIVER...: the same for chime at that commit, given by its hash.
# Run it from the top of the checkout.
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

mkdir -p "$BUILD/bench/bin"
out=$(realpath "$BUILD/bench")
cflags=(-O2 -g -flto=auto -DNDEBUG -D_GNU_SOURCE -Wall -Wextra -pthread)
harness=(bench/c/{main,timers,tasks,loops,forks,resume,measure}.c)

debian_version() {
	dpkg-query -Wf '${source:Upstream-Version}' "$1" 2>/dev/null || echo unknown
}

# forge FOLDER FILE PACKAGE...: what is newer than Debian's, from conda-forge, unless FILE is there.
forge() {
	[[ -e $1/$2 ]] && return
	command -v micromamba >/dev/null || die "needs micromamba to fetch $3, or a copy at $1"
	micromamba create -qy -p "$1" --override-channels -c conda-forge "${@:3}" ||
		die "micromamba could not install $3 at $1"
}

# forge_library FILE PACKAGE...: sets $version, and in $found the options that find the library.
forge_library() {
	local root=$out/$2
	forge "$root" "$@"
	found=(-isystem "$root/include" -L"$root/lib" "-Wl,-rpath,$root/lib" -fno-plt)
	version=$(basename "$root/conda-meta/$2"-[0-9]*.json)
	version=${version#"$2"-}
	version=${version%-*}
}

# newest_library DEBIAN_PACKAGE FILE PACKAGE...: the same, but Debian's if there is no micromamba.
newest_library() {
	if command -v micromamba >/dev/null; then
		forge_library "${@:2}"
	else
		need "$1"
		found=(-fno-plt)
		version=$(debian_version "$1")
	fi
}

# wrapper PEER COMMAND...: makes a driver of a command.
wrapper() {
	printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "${@:2}")" >"$out/bin/$1"
	chmod +x "$out/bin/$1"
}

# jvm PEER CLASS [JARS]
# The heap is touched at start, or its first page faults would fall in the timed pass.
jvm() {
	local jdk=${BENCH_JDK25:-$out/jdk25} classes=$out/classes/$1
	forge "$jdk" bin/javac openjdk=25
	"$jdk/bin/javac" -Xlint:all,-path -d "$classes" -cp "$classes${3:-}" \
		bench/jvm/Workloads.java "bench/jvm/$2.java"
	wrapper "$1" "$jdk/bin/java" -XX:+UseParallelGC -Xms1280m -Xmx8g -Xmn1g -XX:+AlwaysPreTouch \
		-XX:+UseCompactObjectHeaders --enable-native-access=ALL-UNNAMED \
		--sun-misc-unsafe-memory-access=allow -cp "$classes${3:-}" "$2"
	version=$("$jdk/bin/javac" --version)
	version="JDK ${version#javac }"
	version=${version%-internal}
}

# cxx_driver OUTPUT SOURCE [OPTION...]: the workloads are C, so they are compiled apart.
cxx_driver() {
	gcc "${cflags[@]}" -r "${harness[@]}" -o "$out/harness.o"
	g++ -std=c++17 "${cflags[@]}" -Wno-missing-field-initializers -o "$out/bin/$1" \
		"$out/harness.o" "${@:2}"
}

# rust_driver PEER [RUSTC_OPTION...]: built in a copy, as cargo writes a lock file beside the source.
rust_driver() {
	need "librust-$1-dev"
	command -v cargo >/dev/null || need cargo
	cp -r "bench/$1" "$out"
	cargo rustc -q --release --offline --manifest-path "$out/$1/Cargo.toml" \
		--target-dir "$out/$1/target" --config 'source.crates-io.replace-with="debian"' \
		--config 'source.debian.directory="/usr/share/cargo/registry"' -- "${@:2}"
	cp "$out/$1/target/release/driver" "$out/bin/$1"
	version="$(debian_version "librust-$1-dev") with $(rustc --version | cut -d' ' -f1,2)"
}

# declares EXPRESSION: whether it compiles with the chime.h under $prefix.
declares() {
	gcc -fsyntax-only -include "$prefix/include/chime.h" -xc - 2>/dev/null \
		<<<"int size = sizeof($1);"
}

# has STRUCT FIELD
has() {
	declares "((struct $1 *)0)->$2"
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
	declares '&chime_fork_join' || chime+=(-DNO_FORKS)
	declares '&chime_suspend' || chime+=(-DNO_SUSPEND)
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
	need gcc libc6-dev
	newest_library libuv1-dev include/uv.h libuv
	gcc "${cflags[@]}" "${harness[@]}" bench/c/libuv.c "${found[@]}" -luv -o "$out/bin/libuv"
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
	need g++
	newest_library libasio-dev include/asio.hpp asio
	cxx_driver asio bench/c/asio.cc -std=c++20 "${found[@]}"
}

build_tbb() {
	need g++
	newest_library libtbb-dev lib/libtbb.so tbb-devel
	cxx_driver tbb bench/c/tbb.cc "${found[@]}" -ltbb
}

# openmp_driver PEER LIBRARY: gcc compiles it for either runtime, as LLVM's has GNU's calls too.
openmp_driver() {
	gcc "${cflags[@]}" -fno-lto -fopenmp -c bench/c/openmp.c -o "$out/openmp.o"
	gcc "${cflags[@]}" "${harness[@]}" "$out/openmp.o" "${found[@]}" "$2" -o "$out/bin/$1"
}

build_libgomp() {
	need gcc libc6-dev
	newest_library libgomp1 lib/libgomp.so.1 libgomp '_openmp_mutex=*=*_gnu'
	openmp_driver libgomp -lgomp
}

build_libomp() {
	need gcc libc6-dev
	forge_library lib/libomp.so llvm-openmp
	openmp_driver libomp -lomp
}

build_stpe() {
	jvm stpe Stpe
}

build_forkjoinpool() {
	jvm forkjoinpool ForkJoin
}

build_netty() {
	need libnetty-java
	jvm netty Netty :/usr/share/java/netty-common.jar:/usr/share/java/jctools-core.jar
	version="$(debian_version libnetty-java) on $version"
}

build_go() {
	local root=${BENCH_GO:-$out/go} go
	forge "$root" bin/go 'go-nocgo>=1.25'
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
	need gcc libc6-dev
	gcc "${cflags[@]}" -fno-lto -r bench/c/{forks,measure}.c -o "$out/forks.o"
	rust_driver rayon -C link-arg="$out/forks.o" -C link-arg=-lc
}

declare -F "build_${1:-}" >/dev/null || die "there is no peer '${1:-}'"
if [[ $1 == chime || $1 == baseline ]]; then
	"build_$1" "${@:2}" >&2
	echo "$version"
	exit
fi

# A peer is built again only if the drivers' sources, or the choice of toolchain, have changed.
stamp=$out/$1.$({
	find bench/{build.sh,c,go,jvm,rayon,tokio} -type f ! -name 'chime*' | sort | xargs cat
	echo "$out ${BENCH_GO:-} ${BENCH_JDK25:-} $(command -v micromamba)"
} | cksum | cut -d' ' -f1).version
if [[ ! -f $stamp || ! -x $out/bin/$1 ]]; then
	rm -f "$out/$1".*.version
	"build_$1" >&2
	echo "$version" >"$stamp"
fi
cat "$stamp"

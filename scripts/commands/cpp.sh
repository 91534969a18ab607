#!/usr/bin/env bash
# cpp [BUILD...]
# Tests chime.hpp with gcc and clang, in C++17 and C++20, under the sanitizers
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

# C++ compiles slowly, so four builds share the combinations: each compiler has each standard, a
# sanitizer, and a build with no exceptions.
declare -A BUILDS=(
	[gcc20]='g++ -std=c++20 -fsanitize=thread'
	[clang20]='clang++ -std=c++20 -fsanitize=address,undefined -fno-sanitize-recover=all'
	[gcc17]='g++ -std=c++17 -fno-exceptions -fno-rtti'
	[clang17]='clang++ -std=c++17 -fno-exceptions -fno-rtti'
)
FLAGS=(-Wall -Wextra -Wpedantic -Wshadow -Werror -pthread -Iinclude -iquote tests)
WRAP=-Wl,--wrap=_Znwm,--wrap=_ZnwmRKSt9nothrow_t,--wrap=chime_destroy
out=$BUILD/cpp

build() {
	local command mixed=()
	read -ra command <<<"${BUILDS[$1]} ${CXXFLAGS:-}"
	command+=("${FLAGS[@]}")
	# One build is mixed with an object that has no exceptions, and loads a plugin.
	if [[ $1 == gcc20 ]]; then
		"${command[@]}" -std=c++17 -fno-exceptions -c tests/cpp/other.cc -o "$out/other.o"
		"${command[@]}" -std=c++17 -fno-sanitize=all -fvisibility=hidden -fPIC -shared \
			tests/cpp/other.cc -o "$out/plugin.so"
		mixed=("$out/other.o" "-DCHIME_TEST_PLUGIN=\"$out/plugin.so\"")
	fi
	"${command[@]}" -iquote "$out" "${mixed[@]}" tests/cpp/main.cc -o "$out/$1" "$WRAP" \
		-L"$SUITE_LIBRARY" -lchime
}

# The last line is the count, or the name of the test that failed.
run() {
	"$out/$1" | tail -n 1
}

(($#)) || set -- "${!BUILDS[@]}"
for name; do
	[[ -v BUILDS[$name] ]] || die "there is no build '$name'; try: ${!BUILDS[*]}"
done
need g++ clang libclang-rt-dev
use_suite_library
mkdir -p "$out"
python3 scripts/markdown_code.py docs/guide/cpp.md cpp >"$out/cpp.inc"

jobs=()
for name; do
	build "$name" &
	jobs+=($!)
done
status=0
for job in "${jobs[@]}"; do
	wait "$job" || status=1
done
((status == 0)) || die "the tests of chime.hpp do not compile"
for name; do
	say "${BUILDS[$name]}"
	on_each_backend run "$name"
done

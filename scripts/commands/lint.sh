#!/usr/bin/env bash
# lint [FILE...]
# Checks formatting, the layers, clang-tidy, strict warnings, shellcheck and mypy
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

STRICT='-Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wold-style-definition -Wformat=2 -Wundef'
STRICT+=' -Wvla -Wwrite-strings -Wpointer-arith -Wimplicit-fallthrough'

# One set of flags suits every C file, so that none goes unchecked for want of a build target.
# The analyzer's budget for a function is cut, to keep the whole run short.
TIDY_FLAGS=(-std=c11 -D_GNU_SOURCE -DCHIME_VERSION='"0"' -DCHIME_USDT
	-Iinclude -iquote runtime -iquote tests -iquote "$BUILD/lint"
	-Xclang -analyzer-config -Xclang max-nodes=20000)
[[ $(uname -m) != x86_64 ]] || TIDY_FLAGS+=(-mcx16)

failed=()

# check NAME PATTERN COMMAND...: gives COMMAND the files that match PATTERN, if there are any.
check() {
	local chosen
	mapfile -t chosen < <(printf '%s\n' "${files[@]}" | grep -E "$2")
	((${#chosen[@]})) || return 0
	say "$1"
	"${@:3}" "${chosen[@]}" || failed+=("$1")
}

# tidy_each ARG...: runs clang-tidy on each file that its input names.
tidy_each() {
	xargs -d '\n' -P "$(nproc)" -I{} clang-tidy --quiet {} "$@" 2>&1 |
		sed -E '/^[0-9]+ warnings? generated\.$/d'
}

tidy() {
	local page
	mkdir -p "$BUILD/lint"
	for page in docs/guide/*.md; do
		python3 scripts/markdown_code.py "$page" c >"$BUILD/lint/$(basename "$page" .md).inc"
	done
	printf '%s\n' "$@" | tidy_each -- "${TIDY_FLAGS[@]}"
}

# Each header is checked as a part of the tests' one source file. For their time, the analyzer and
# the drivers of other libraries are left out. An exception that meets a noexcept is meant to.
tidy_cxx() {
	mkdir -p "$BUILD/lint"
	python3 scripts/markdown_code.py docs/guide/cpp.md cpp >"$BUILD/lint/cpp.inc"
	printf '%s\n' "$@" | sed -E 's,.*\.hpp$,tests/cpp/main.cc,; \,^bench/c/(asio|tbb),d' | sort -u |
		tidy_each '--checks=-clang-analyzer-*,-bugprone-*exception*' -- -std=c++20 -Iinclude \
			-iquote tests -iquote "$BUILD/lint"
}

# One file at a time: scripts in different folders may share a name.
types() {
	printf '%s\0' "$@" | xargs -0 -n1 mypy --strict --no-error-summary --cache-dir "$BUILD/mypy"
}

figures() {
	./dev bench --check
}

# strict_build COMPILER: the library alone, with warnings as errors.
strict_build() {
	CC=$1 configure "strict-$1" -Dwerror=true -Ddebug=false -Ddefault_library=shared -Dc_args="$STRICT"
	compile "strict-$1"
}

if (($#)); then
	files=("${@#"$PWD"/}")
	for file in "${files[@]}"; do
		[[ -f $file ]] || die "there is no file '$file' (name it from the top of the checkout)"
	done
else
	need git
	mapfile -t files < <(project_files)
	((${#files[@]})) || die "outside a git checkout, name the files to check"
fi

need_suite
need clang clang-format clang-tidy shellcheck mypy libev-dev libclang-rt-dev g++

check clang-format '\.(c|h|cc|hpp)$' clang-format --dry-run --Werror
check layers '^runtime/.*\.[ch]$' python3 scripts/check_layers.py
check clang-tidy '\.c$' tidy
check 'clang-tidy, C++' '\.(cc|hpp)$' tidy_cxx
check shellcheck '\.sh$|^dev$|^\.ci/run$' shellcheck --external-sources
check mypy '\.py$' types
check 'published figures' '^(README\.md|docs/performance\.|bench/runner/)' figures
for compiler in gcc clang; do
	if [[ " ${files[*]}" == *" runtime/"* ]]; then
		say "strict warnings, $compiler"
		strict_build "$compiler" || failed+=("$compiler")
	fi
done

((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
say "lint passed"

#!/bin/busybox sh
# shellcheck shell=dash
# The first process of the virtual machine that ./dev port boots. The kernel's command line gives
# it the seconds of torture as $1, and the back end that pools must choose in the environment.
[ $$ = 1 ] || exit 1

/bin/busybox --install -s /bin
export PATH=/bin TERM=dumb
mkdir -p /dev /proc /sys /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/shm
echo "== Linux $(uname -r)"

# The rest is the same on any kernel, and too much work for an emulator.
kernel_suites='@(forking|resources|sandbox|signals|time_namespace)/*'

failed=
run() {
	echo "== $*"
	env "$@" || failed="$failed [$*]"
}

run machine --jobs 1 --verbose
# Only the quotas need four CPUs. Emulated ones wait long for each other on a host with fewer.
echo 0 | tee /sys/devices/system/cpu/cpu[23]/online >/dev/null
run torture "$1"
for backend in $(printf '%s\n' "$CHIME_DISPOSABLE_MACHINE" futex | uniq); do
	run CHIME_BACKEND="$backend" host --jobs 1 --filter "$kernel_suites"
done

if [ -z "$failed" ]; then
	echo "== Everything passed"
else
	echo "== Failed:$failed"
fi
poweroff -f

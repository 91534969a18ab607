/* SPDX-License-Identifier: MIT */
/* CPU quotas, read from folders that are laid out as /proc and /sys are. */
#include "support/process.h"
#include "sys/cpus.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define V2_MOUNT "30 23 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1_MOUNTS                                                                                  \
	"22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"                                                    \
	"31 30 0:27 / /cg/unified rw shared:5 - cgroup2 cgroup2 rw\n"                              \
	"32 30 0:28 / /cg/cpuset rw shared:6 - cgroup cgroup rw,cpuset\n"                          \
	"33 30 0:29 / /cg/cpu rw shared:7 master:1 - cgroup cgroup rw,cpuacct,cpu\n"

static char root[] = P_tmpdir "/chime-quota-XXXXXX";

static void make_root(void)
{
	ASSERT_EQ(mkdtemp(root) == root, true);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	return remove(path);
}

static void remove_root(void)
{
	nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

TestSuite(quota, .timeout = TEST_SECONDS, .init = make_root, .fini = remove_root);

static void put(const char *name, const char *text)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s%s", root, name);
	for (char *slash = path + strlen(root); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
	ASSERT_EQ(write_file(path, text), true);
}

static void describe(const char *groups, const char *mounts)
{
	put("/proc/self/cgroup", groups);
	put("/proc/self/mountinfo", mounts);
}

Test(quota, is_rounded_up)
{
	ASSERT_EQ(cpus_parse_quota("1000 100000\n"), 1);
	ASSERT_EQ(cpus_parse_quota("100000 100000\n"), 1);
	ASSERT_EQ(cpus_parse_quota("100001 100000\n"), 2);
	ASSERT_EQ(cpus_parse_quota("250000\n50000\n"), 5);
	ASSERT_EQ(cpus_parse_quota("9223372036854775807 9223372036854775806"), 2);
}

Test(quota, that_is_absent_or_nonsense_is_no_limit)
{
	static const char *const texts[] = {
		"max 100000\n", "-1\n100000\n", "",
		"100000",	"0 100000",	"5 0",
		"5 -1",		"5 x",		"99999999999999999999999 1",
	};

	for (int i = 0; i < COUNT_OF(texts); i++)
		ASSERT_EQ(cpus_parse_quota(texts[i]), CPUS_UNLIMITED);
}

Test(quota, v2_in_a_container_with_its_own_namespace)
{
	describe("0::/\n", V2_MOUNT);
	put("/cg/cpu.max", "250000 100000\n");
	ASSERT_EQ(cpus_quota(root), 3);
}

Test(quota, v2_takes_the_tightest_of_nested_groups)
{
	describe("0::/pods/a:b/app\n", V2_MOUNT);
	put("/cg/pods/a:b/app/cgroup.procs", "");
	put("/cg/pods/other/cpu.max", "100000 100000\n");
	put("/cpu.max", "100000 100000\n");
	ASSERT_EQ(cpus_quota(root), CPUS_UNLIMITED);
	put("/cg/pods/a:b/cpu.max", "max 100000\n");
	put("/cg/pods/cpu.max", "600000 100000\n");
	ASSERT_EQ(cpus_quota(root), 6);
	put("/cg/pods/a:b/app/cpu.max", "800000 100000\n");
	ASSERT_EQ(cpus_quota(root), 6);
	put("/cg/pods/a:b/app/cpu.max", "40000 10000\n");
	ASSERT_EQ(cpus_quota(root), 4);
}

Test(quota, v1_is_found_among_other_controllers_and_v2)
{
	describe("5:cpuset:/set\n4:cpuacct,cpu:/a/b\n1:name=systemd:/x\n0::/x\n", V1_MOUNTS);
	put("/cg/unified/x/cgroup.procs", "");
	put("/cg/cpu/a/b/cpu.cfs_quota_us", "-1\n");
	put("/cg/cpu/a/b/cpu.cfs_period_us", "100000\n");
	ASSERT_EQ(cpus_quota(root), CPUS_UNLIMITED);
	put("/cg/cpu/a/cpu.cfs_quota_us", "350000\n");
	put("/cg/cpu/a/cpu.cfs_period_us", "50000\n");
	ASSERT_EQ(cpus_quota(root), 7);
}

Test(quota, v2_beside_v1_hierarchies_that_lack_the_controller)
{
	describe("5:cpuset:/set\n3:cpuacct:/\n0::/x\n", V1_MOUNTS);
	put("/cg/unified/x/cpu.max", "200000 100000\n");
	ASSERT_EQ(cpus_quota(root), 2);
}

Test(quota, v1_in_a_container_that_mounts_only_its_own_group)
{
	describe("4:cpu:/docker/abc/job\n", "8 1 0:29 /docker/ab /wrong rw - cgroup cgroup rw,cpu\n"
					    "9 1 0:29 /docker/abc /cg rw - cgroup cgroup rw,cpu\n");
	put("/wrongc/job/cgroup.procs", "");
	put("/cg/job/cgroup.procs", "");
	put("/cg/cpu.cfs_quota_us", "150000\n");
	put("/cg/cpu.cfs_period_us", "100000\n");
	ASSERT_EQ(cpus_quota(root), 2);
}

Test(quota, a_mount_may_be_hidden_or_have_spaces_in_its_path)
{
	describe("0::/my app", V2_MOUNT "9 1 0:26 /my\\040app /a\\040b rw - cgroup2 none rw");
	put("/a b/cpu.max", "300000 100000\n");
	ASSERT_EQ(cpus_quota(root), 3);
}

Test(quota, a_group_outside_the_namespace_is_not_looked_for)
{
	describe("0::/../other\n", V2_MOUNT);
	put("/cg/cpu.max", "100000 100000\n");
	put("/other/cpu.max", "100000 100000\n");
	ASSERT_EQ(cpus_quota(root), CPUS_UNLIMITED);
}

Test(quota, missing_or_broken_files_are_no_limit)
{
	char long_group[2 * PATH_MAX] = "0::/";

	put("/cg/cpu.max", "100000 100000\n");
	ASSERT_EQ(cpus_quota(root), CPUS_UNLIMITED);
	put("/proc/self/cgroup", "0::/\n");
	ASSERT_EQ(cpus_quota(root), CPUS_UNLIMITED);
	describe("\n0\n0:\n0::\n0::x\n", V2_MOUNT);
	ASSERT_EQ(cpus_quota(root), CPUS_UNLIMITED);
	describe("0::/\n", "\n1 2 3\n1 2 3 / /cg\n1 2 3 / /cg rw - \n1 2 3 / /cg rw - cgroup\n");
	ASSERT_EQ(cpus_quota(root), CPUS_UNLIMITED);
	memset(long_group + strlen(long_group), 'x', PATH_MAX);
	describe(long_group, V2_MOUNT);
	ASSERT_EQ(cpus_quota(root), CPUS_UNLIMITED);
	ASSERT_EQ(cpus_quota(long_group), CPUS_UNLIMITED);
}

/* ---- Cpusets ------------------------------------------------------------- */

static void assert_unpinned_from(unsigned int count)
{
	ASSERT_EQ(cpus_is_pinned(root, count - 1), true);
	ASSERT_EQ(cpus_is_pinned(root, count), false);
}

Test(quota, a_mask_is_pinned_if_it_is_smaller_than_the_cpuset)
{
	ASSERT_EQ(cpus_is_pinned(root, 64), true);
	put("/sys/devices/system/cpu/online", "0-15\n");
	assert_unpinned_from(16);

	describe("0::/pod/app\n", V2_MOUNT);
	put("/cg/pod/app/cpu.max", "100000 100000\n");
	put("/cg/pod/cpuset.cpus.effective", "0-3,8,10-11\n");
	assert_unpinned_from(7);
	put("/cg/pod/app/cpuset.cpus.effective", "2-3\n");
	assert_unpinned_from(2);

	describe("4:cpu,cpuacct:/other\n3:cpuset:/box\n0::/\n", V1_MOUNTS);
	put("/cg/cpuset/box/cpuset.effective_cpus", "5,7,9\n");
	assert_unpinned_from(3);
}

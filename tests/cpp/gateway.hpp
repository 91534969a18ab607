/* SPDX-License-Identifier: MIT */
/* examples/gateway.cc, under this build's sanitizers. */
#include "harness.hpp"

#include <map>
#include <stdexcept>
#include <vector>

namespace gateway
{
#include "../../examples/gateway.cc" // NOLINT(bugprone-suspicious-include)
}

TEST(the_gateway_answers_each_request)
{
	const std::string said = written([](int fd) {
		const int out = dup(STDOUT_FILENO);

		dup2(fd, STDOUT_FILENO);
		CHECK(gateway::main() == 0 && std::fflush(stdout) == 0);
		dup2(out, STDOUT_FILENO);
		close(out);
	});

	for (const char *line :
	     { "/plain 200 90000: 1\n", "/flaky 200 90000: 1\n", "/lagging 200 90000: 1\n",
	       "/hung 504: 1\n", "/flood 200 90000: ", "/flood 429: " })
		CHECK(has(said, line));
	CHECK(!has(said, " 502"));
}

// Landlock keeps a sandbox from the host's listeners in the project, even those that come during the run.

#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "steps.h"

// These are newer than the headers of most systems. RESOLVE_UNIX is about only those sockets
// that were made outside the domain. REFER is denied in any domain unless it is granted.
enum { REFER = 1 << 13, RESOLVE_UNIX = 1 << 16, ABI_RESOLVE_UNIX = 9 };

static void grant(int rules, const char *path, uint64_t access)
{
	struct landlock_path_beneath_attr rule = { .allowed_access = access, .parent_fd = open(path, O_PATH | O_CLOEXEC) };

	if (rule.parent_fd < 0)
		return; // an image may lack it
	pid1_check(syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0), "fence the sockets");
	close(rule.parent_fd);
}

// An older kernel leaves it to the covers on the sockets that were there at the start.
void pid1_fence_sockets(const struct command *c)
{
	struct landlock_ruleset_attr handled = { .handled_access_fs = REFER | RESOLVE_UNIX };
	int rules;

	if (!c->h.sockets || syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) < ABI_RESOLVE_UNIX)
		return;
	pid1_check(rules = syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0), "fence the sockets");
	grant(rules, "/", REFER);
	for (char **place = c->sockets; *place; place++)
		grant(rules, *place, RESOLVE_UNIX);
	pid1_check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no-new-privileges");
	pid1_check(syscall(SYS_landlock_restrict_self, rules, 0), "fence the sockets");
	close(rules);
}

package confine

/*
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// The kernel lets only a process with one thread enter a user namespace, and
// Go has several before main. So this runs before the Go runtime does.
__attribute__((constructor)) static void join_namespaces(void)
{
	char *list = getenv("_AISB_JOIN"), *end;

	for (; list != NULL && *list != '\0'; list = end) {
		int fd = strtol(list, &end, 10);

		if (end == list || setns(fd, 0) < 0) {
			perror("join a namespace of the container");
			_exit(125);
		}
		close(fd);
	}
}
*/
import "C"

import (
	"fmt"
	"strings"
)

// Joining returns the variable that makes a new process of this binary enter
// the namespaces that it inherits as fds, in order.
func Joining(fds ...int) string {
	return "_AISB_JOIN=" + strings.Trim(fmt.Sprint(fds), "[]")
}

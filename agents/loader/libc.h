// All that the loader uses of the process's C library.
//
// The loader links to no library, so that one file serves glibc and musl of any age. Each reference
// is weak, because a Go program may have a dynamic loader and no C library, and a strong one would
// stop it. The tests fail on any reference that is missing here.
#pragma once
#define _GNU_SOURCE

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#pragma weak _exit
#pragma weak access
#pragma weak asprintf
#pragma weak close
#pragma weak dprintf
#pragma weak environ
#pragma weak execve
#pragma weak getauxval
#pragma weak getpid
#pragma weak malloc
#pragma weak memmem
#pragma weak mmap
#pragma weak munmap
#pragma weak open
#pragma weak putenv
#pragma weak read
#pragma weak readlink
#pragma weak realloc
#pragma weak signal
#pragma weak strcmp
#pragma weak strcspn
#pragma weak strlen
#pragma weak strncmp
#pragma weak strndup
#pragma weak strrchr
#pragma weak strspn
#pragma weak strstr
#pragma weak syscall

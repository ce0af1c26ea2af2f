/* Notes whether a process enters any of some functions, at no cost to the others.
 *
 * Each gets a breakpoint, which takes itself out when it is hit. A signal's handler cannot be Python, and a program has
 * none. The gate compiles this with an `edits.h` that defines LIBRARIES, the ends of paths, and TRAPS, each a library's
 * number and an address in it. The file that $PERFGATE_TRAP_LOG names gets a line for each library found and each hit.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "edits.h"

#if defined(__x86_64__)
typedef uint8_t instruction;
#define BREAKPOINT 0xcc
#define COUNTER(context) (context)->uc_mcontext.gregs[REG_RIP]
#define STEPS_PAST 1
#elif defined(__aarch64__)
typedef uint32_t instruction;
#define BREAKPOINT 0xd4200000
#define COUNTER(context) (context)->uc_mcontext.pc
#define STEPS_PAST 0
#endif

#define COUNT(array) (sizeof(array) / sizeof *(array))

static const char *const libraries[] = {LIBRARIES};
static char is_found[COUNT(libraries)];
static struct trap {
    size_t library;
    uintptr_t address;
    instruction *place, original;
} traps[] = {TRAPS};
static char log_file[PATH_MAX];

static void note(const char *what, size_t library) {
    char line[PATH_MAX + 16];
    int descriptor = open(log_file, O_WRONLY | O_APPEND | O_CLOEXEC);
    char *end = stpcpy(stpcpy(stpcpy(line, what), libraries[library]), "\n");
    if (write(descriptor, line, end - line) < 0) abort(); /* silence would say that nothing was hit */
    close(descriptor);
}

static void put(instruction *place, instruction value) {
    *(volatile instruction *)place = value;
    __builtin___clear_cache((char *)place, (char *)(place + 1));
}

static void on_breakpoint(int number, siginfo_t *information, void *interrupted) {
    ucontext_t *context = interrupted;
    int its_errno = errno;
    for (struct trap *trap = traps; trap < traps + COUNT(traps); trap++) {
        if ((uintptr_t)trap->place == (uintptr_t)COUNTER(context) - STEPS_PAST) {
            note("hit ", trap->library);
            put(trap->place, trap->original);
            COUNTER(context) = (uintptr_t)trap->place;
            errno = its_errno;
            return;
        }
    }
    signal(number, SIG_DFL);
    raise(number);
}

static int make_writable(const struct dl_phdr_info *loaded) {
    uintptr_t page = getauxval(AT_PAGESZ);
    for (const ElfW(Phdr) *part = loaded->dlpi_phdr; part < loaded->dlpi_phdr + loaded->dlpi_phnum; part++) {
        uintptr_t start = loaded->dlpi_addr + part->p_vaddr, ahead = start % page;
        if (part->p_type == PT_LOAD && part->p_flags & PF_X &&
            mprotect((void *)(start - ahead), ahead + part->p_memsz, PROT_READ | PROT_WRITE | PROT_EXEC))
            return 0;
    }
    return 1;
}

static int look_at(struct dl_phdr_info *loaded, size_t size, void *unused) {
    char path[PATH_MAX];
    if (!realpath(*loaded->dlpi_name ? loaded->dlpi_name : "/proc/self/exe", path)) return 0;
    for (size_t library = 0; library < COUNT(libraries); library++) {
        size_t length = strlen(libraries[library]);
        if (is_found[library] || strlen(path) < length || strcmp(path + strlen(path) - length, libraries[library])) continue;
        is_found[library] = 1;
        note("found ", library);
        if (!make_writable(loaded)) {
            note("hit ", library);
            continue;
        }
        for (struct trap *trap = traps; trap < traps + COUNT(traps); trap++) {
            if (trap->library == library) {
                trap->place = (instruction *)(loaded->dlpi_addr + trap->address);
                trap->original = *trap->place;
            }
        }
        sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_breakpoint, .sa_flags = SA_SIGINFO}, NULL);
    }
    return 0;
}

static int count_loads(struct dl_phdr_info *loaded, size_t size, void *loads) {
    *(unsigned long long *)loads = loaded->dlpi_adds;
    return 1;
}

/* Sets all the breakpoints, those that were hit too, in the libraries that are loaded. */
__attribute__((constructor)) void perfgate_set_traps(void) {
    static unsigned long long known_loads;
    unsigned long long loads;
    if (!*log_file && getenv("PERFGATE_TRAP_LOG")) strncpy(log_file, getenv("PERFGATE_TRAP_LOG"), PATH_MAX - 1);
    dl_iterate_phdr(count_loads, &loads);
    if (loads != known_loads) dl_iterate_phdr(look_at, NULL);
    known_loads = loads;
    for (struct trap *trap = traps; trap < traps + COUNT(traps); trap++)
        if (trap->place) put(trap->place, BREAKPOINT);
}

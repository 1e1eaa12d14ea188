// A plugin for qemu 7 that counts a guest's instructions. It prints the count
// so far whenever the guest calls getppid, which serves as a marker. Debian has
// no header for the plugin API, so the few functions are declared here.

#include <inttypes.h>
#include <stdio.h>

// NOLINTBEGIN(readability-identifier-naming, performance-no-int-to-ptr): the
// names and the untyped data are qemu's.
typedef uint64_t Id;
typedef void OnTranslation(Id, void *block);
typedef void OnExecution(unsigned cpu, void *data);
typedef void OnSyscall(Id, unsigned cpu, int64_t number, uint64_t, uint64_t,
                       uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                       uint64_t);
void qemu_plugin_register_vcpu_tb_trans_cb(Id, OnTranslation *);
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, OnExecution *, int flags,
                                          void *data);
void qemu_plugin_register_vcpu_syscall_cb(Id, OnSyscall *);
size_t qemu_plugin_tb_n_insns(const void *block);

int qemu_plugin_version = 1;

enum { getppidOnAarch64 = 173 };
static uint64_t instructions;

/// Only the main thread counts.
static void execute(unsigned cpu, void *size) {
  if (cpu == 0)
    instructions += (uintptr_t)size;
}

static void translate(Id id, void *block) {
  qemu_plugin_register_vcpu_tb_exec_cb(block, execute, 0,
                                       (void *)qemu_plugin_tb_n_insns(block));
}

static void mark(Id id, unsigned cpu, int64_t number, uint64_t a, uint64_t b,
                 uint64_t c, uint64_t d, uint64_t e, uint64_t f, uint64_t g,
                 uint64_t h) {
  if (number == getppidOnAarch64) {
    printf("%" PRIu64 "\n", instructions);
    fflush(stdout);
  }
}

int qemu_plugin_install(Id id, const void *info, int argc, char **argv) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, translate);
  qemu_plugin_register_vcpu_syscall_cb(id, mark);
  return 0;
}
// NOLINTEND(readability-identifier-naming, performance-no-int-to-ptr)

/* For a guest only: runs a KVM machine of its own for a second, which does nothing but loop. */

#include <fcntl.h>
#include <linux/kvm.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

static void on_alarm(int signal)
{
        (void)signal;
        _exit(0);
}

__attribute__((noinline)) static void run_machine(int cpu)
{
        ioctl(cpu, KVM_RUN, 0);
        __asm__ volatile("");
}

int main(void)
{
        const uint8_t jump_to_itself[] = { 0xeb, 0xfe };
        const uint64_t last_page = 0xfffff000, reset_vector = 0xff0;

        uint8_t *memory =
                mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        struct kvm_userspace_memory_region region = { .guest_phys_addr = last_page,
                                                      .memory_size = 4096,
                                                      .userspace_addr = (uint64_t)memory };
        memcpy(memory + reset_vector, jump_to_itself, sizeof(jump_to_itself));

        int machine = ioctl(open("/dev/kvm", O_RDWR), KVM_CREATE_VM, 0);
        int cpu = ioctl(machine, KVM_CREATE_VCPU, 0);
        if (cpu < 0 || ioctl(machine, KVM_SET_USER_MEMORY_REGION, &region) < 0)
                return 1;

        signal(SIGALRM, on_alarm);
        alarm(1);
        run_machine(cpu);
        return 1;
}

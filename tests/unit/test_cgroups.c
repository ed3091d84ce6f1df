#include "daemon/recorder/track/cgroups.h"
#include "tests/unit/unit.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void paths_name_their_unit_and_container(_unused_ void **state)
{
        static const char *const cases[][3] = {
                { "/", "", "" },
                { "/init.scope", "init.scope", "" },
                { "/system.slice/redis-server.service", "redis-server.service", "" },
                { "/system.slice/systemd-udevd.service/udev", "systemd-udevd.service", "" },
                { "/system.slice/system-getty.slice/getty@tty1.service", "getty@tty1.service", "" },
                { "/user.slice/user-1000.slice/session-3.scope", "session-3.scope", "" },
                { "/user.slice/user-1000.slice/user@1000.service/app.slice/mpd.service",
                  "mpd.service", "" },
                { "/system.slice/docker-" ID ".scope", "docker-" ID ".scope", "0123456789ab" },
                { "/docker/" ID "/system.slice/inner.service", "", "0123456789ab" },
                { "/machine.slice/libpod-" ID ".scope/container", "libpod-" ID ".scope",
                  "0123456789ab" },
                { "/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope", "" },
                { "/kubepods.slice/kubepods-pod1_2.slice/cri-containerd-" ID ".scope",
                  "cri-containerd-" ID ".scope", "0123456789ab" },
                { "/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:" ID,
                  "containerd.service", "0123456789ab" },
                { "/kubepods/burstable/pod1-2/" ID, "", "0123456789ab" },
                { "/machine.slice/systemd-nspawn@web.service/payload/init.scope",
                  "systemd-nspawn@web.service", "web" },
                { "/machine.slice/machine-my\\x2dbox.scope", "machine-my\\x2dbox.scope", "my-box" },
                { "/machine.slice/machine-qemu\\x2d1\\x2dvm.scope",
                  "machine-qemu\\x2d1\\x2dvm.scope", "" },
                { "/lxc.payload.db/system.slice/cron.service", "", "db" },
                { "/lxc/101/ns", "", "101" },
                { "/lxc.monitor.db", "", "" },
                { "/jobs/" ID "0", "", "" },
        };

        for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
                struct cgroup_names names = cgroup_names_of(cases[i][0]);
                assert_string_equal(names.unit, cases[i][1]);
                assert_string_equal(names.container, cases[i][2]);
        }
}

int main(void)
{
        const struct CMUnitTest tests[] = { cmocka_unit_test(paths_name_their_unit_and_container) };
        return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "daemon/recorder/waits/file_names.h"

#include <arpa/inet.h>

#include "lib/base/text.h"

enum {
        MOST_IDS = 200000,
        LONGEST_NAME = sizeof(((struct waited_file *)NULL)->text) + 16,
        LONGEST_END = INET6_ADDRSTRLEN + sizeof("[]:65535"),
};

void file_names_free(struct file_names *names)
{
        interner_free(&names->names);
        hashmap_free(&names->by_id);
}

static void write_path(const struct waited_file *file, char out[LONGEST_NAME])
{
        char *end = stpcpy(out, file->form == WAITED_PATH_END ? "..." : "");

        for (size_t size = file->size; size > 0;) {
                const char *before = memrchr(file->text, '\0', size - 1);
                size_t start = before ? before + 1 - file->text : 0;

                *end++ = '/';
                end = mempcpy(end, file->text + start, size - 1 - start);
                size = start;
        }
        *end = '\0';
}

/* An abstract address begins with a NUL, and is spelled as ss spells it. */
static void write_unix_address(const struct waited_file *file, char out[LONGEST_NAME])
{
        size_t length = file->text[0] ? strnlen(file->text, file->size) : file->size;
        char *end = stpcpy(out, "unix ");

        for (size_t i = 0; i < length; i++)
                *end++ = (char)(file->text[i] ?: '@');
        *end = '\0';
}

static void write_end(int family, const void *address, uint16_t port, char out[LONGEST_END])
{
        char text[INET6_ADDRSTRLEN] = "";

        inet_ntop(family, address, text, sizeof(text));
        snprintf(out, LONGEST_END, family == AF_INET6 ? "[%s]:%u" : "%s:%u", text, port);
}

static void write_connection(const struct waited_file *file, char out[LONGEST_NAME])
{
        const struct waited_connection *connection = &file->connection;
        int family = file->form == WAITED_IPV6 ? AF_INET6 : AF_INET;
        const char *protocol = connection->protocol == IPPROTO_TCP   ? "tcp"
                               : connection->protocol == IPPROTO_UDP ? "udp"
                                                                     : "ip";
        char local[LONGEST_END], remote[LONGEST_END];

        write_end(family, connection->local, connection->local_port, local);
        write_end(family, connection->remote, ntohs(connection->remote_port), remote);
        if (connection->remote_port)
                snprintf(out, LONGEST_NAME, "%s %s->%s", protocol, local, remote);
        else
                snprintf(out, LONGEST_NAME, "%s %s", protocol, local);
}

int file_names_add(struct file_names *names, const struct waited_file *file)
{
        char name[LONGEST_NAME];
        uint32_t index;

        assert(file->size <= sizeof(file->text));

        if (file->size == 0 || names->by_id.count >= MOST_IDS)
                return 0;

        if (file->form == WAITED_UNIX)
                write_unix_address(file, name);
        else if (file->form == WAITED_IPV4 || file->form == WAITED_IPV6)
                write_connection(file, name);
        else if (file->form == WAITED_NO_FOLDER)
                snprintf(name, sizeof(name), "%.*s", WAITED_NAME_SIZE, file->text);
        else
                write_path(file, name);

        /* A pipe's entry has no name, or that of a root. */
        if (!name[0] || text_equal(name, "/"))
                return 0;

        if (interner_add_string(&names->names, name, &index) < 0)
                return -ENOMEM;
        return hashmap_put(&names->by_id, file->id, index + 1);
}

const char *file_names_find(const struct file_names *names, uint64_t id)
{
        uint32_t position = hashmap_get(&names->by_id, id);

        return position ? interner_key(&names->names, position - 1) : NULL;
}

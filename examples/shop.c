/* A server on the socket shop.sock. It reads the name of an item from each line, writes the order
 * to a journal, and answers with the price. customers.py is its client. */
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { ITEMS = 50000 };
static char names[ITEMS][16];

static int find_price(const char *name)
{
    for (int i = 0; i < ITEMS; i++)
        if (strcmp(names[i], name) == 0)
            return i % 100 + 1;
    return 0;
}

static void save_order(int journal, const char *name)
{
    dprintf(journal, "%s\n", name);
    fsync(journal);
}

static void serve(int client, int journal)
{
    FILE *requests = fdopen(client, "r");
    char name[16];
    while (fscanf(requests, "%15s", name) == 1) {
        save_order(journal, name);
        dprintf(client, "%d\n", find_price(name));
    }
    fclose(requests);
}

int main(void)
{
    for (int i = 0; i < ITEMS; i++)
        sprintf(names[i], "item-%d", i);

    struct sockaddr_un address = { .sun_family = AF_UNIX, .sun_path = "shop.sock" };
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    int journal = open("orders.log", O_WRONLY | O_CREAT | O_TRUNC, 0644);
    unlink(address.sun_path);
    if (journal < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0)
        err(1, "cannot start in this folder");

    signal(SIGPIPE, SIG_IGN);
    listen(listener, 16);
    for (int client; (client = accept(listener, NULL, NULL)) >= 0;)
        serve(client, journal);
    err(1, "accept");
}

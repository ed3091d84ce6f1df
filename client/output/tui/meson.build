# Its compiler flags only ask for features that _GNU_SOURCE has.
client_dependencies += ncurses.partial_dependency(link_args: true, links: true)

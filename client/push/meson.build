# Only its headers: the library is loaded on first use.
client_dependencies += curl.partial_dependency(compile_args: true)

# Only its headers: the library is loaded on first use.
client_dependencies += dependency('libcurl', version: '>= 7.66').partial_dependency(compile_args: true)

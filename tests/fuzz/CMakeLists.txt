# One program for every target: see main.c.

file(GLOB fuzz_sources CONFIGURE_DEPENDS *.c)
add_executable(fuzz ${fuzz_sources} ../unit/local_server.c ../unit/local_issuer.c
  ../unit/proof_key.c)
target_compile_options(postern_parts PRIVATE -fsanitize=fuzzer-no-link)
target_link_libraries(fuzz PRIVATE postern_parts)

# Calls to these go to sandbox.c and child.c.
set(wrapped access child_open curl_easy_init fetch_json file_read fopen getenv getpwnam readlink
  realpath stat uv_spawn)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer ${wrapped})

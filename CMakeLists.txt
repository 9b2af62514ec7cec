cmake_minimum_required(VERSION 3.18)
project(postern VERSION 0.2.0 LANGUAGES C
        DESCRIPTION "OAuth 2.1 authorization server and MCP host")

option(POSTERN_STRICT "Treat compiler warnings as errors" OFF)
option(POSTERN_TESTS "Build the unit tests" OFF)
option(POSTERN_FUZZ "Build the fuzzer, which needs clang (see tests/fuzz/run)" OFF)
option(POSTERN_PRECOMPILE "Precompile common headers, which hides a missing include" OFF)
option(POSTERN_POSTGRESQL "Support --database, if libpq is found" ON)
set(POSTERN_SANITIZE "" CACHE STRING "Value of -fsanitize=, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
include(cmake/flags.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
  sqlite3>=3.39 libmicrohttpd>=0.9.75 gnutls libcrypto>=3.0 libssl libjwt jansson>=2.14
  libuv>=1.44 libcurl>=7.85 libargon2 libqrencode libseccomp>=2.5)
find_library(UNISTRING unistring REQUIRED) # it has no pkg-config file
if(POSTERN_POSTGRESQL)
  pkg_check_modules(LIBPQ libpq>=15)
endif()
if(LIBRARIES_libjwt_VERSION VERSION_GREATER_EQUAL 3)
  add_compile_definitions(HAVE_LIBJWT_3)
endif()

# Compiles the files that match a pattern into the table embedded_NAME (core/base/embedded.h).
function(embed name pattern)
  file(GLOB files CONFIGURE_DEPENDS ${pattern})
  set(output ${CMAKE_CURRENT_BINARY_DIR}/embedded_${name}.c)
  add_custom_command(OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} "-DFILES=${files}" -DOUTPUT=${output}
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${files} cmake/embed.cmake VERBATIM)
  target_sources(postern_parts PRIVATE ${output})
endfunction()

# Everything but main(), so that tests link the code that ships.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  app/*.c authz/*.c mcp/*.c upstream/*.c web/*.c store/*.c core/*.c)
list(REMOVE_ITEM sources ${PROJECT_SOURCE_DIR}/app/cli/main.c)
list(FILTER sources EXCLUDE REGEX "/store/postgres/[^/]+$")
add_library(postern_parts STATIC ${sources})
target_include_directories(postern_parts PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(postern_parts PUBLIC _GNU_SOURCE POSTERN_VERSION="${PROJECT_VERSION}")
target_link_libraries(postern_parts PUBLIC PkgConfig::LIBRARIES ${UNISTRING} Threads::Threads)
if(POSTERN_PRECOMPILE)
  target_precompile_headers(postern_parts PRIVATE
    <inttypes.h> <jansson.h> <pthread.h> <stdio.h> <stdlib.h> <string.h> <unistd.h> <uv.h>)
endif()
embed(migrations migrations/*.sql)
embed(templates web/templates/*)

if(POSTERN_POSTGRESQL AND LIBPQ_FOUND)
  file(GLOB driver CONFIGURE_DEPENDS store/postgres/*.c)
  list(REMOVE_ITEM driver ${PROJECT_SOURCE_DIR}/store/postgres/absent.c)
  target_sources(postern_parts PRIVATE ${driver})
  set_source_files_properties(${driver} PROPERTIES COMPILE_OPTIONS "-isystem;${LIBPQ_INCLUDEDIR}")
  target_link_libraries(postern_parts PUBLIC ${LIBPQ_LINK_LIBRARIES})
  embed(postgres_migrations migrations/postgres/*.sql)
else()
  target_sources(postern_parts PRIVATE store/postgres/absent.c)
endif()

add_executable(postern app/cli/main.c)
target_link_libraries(postern PRIVATE postern_parts)
include(cmake/install.cmake)

if(POSTERN_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
if(POSTERN_FUZZ)
  add_subdirectory(tests/fuzz)
endif()

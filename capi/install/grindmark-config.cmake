# find_package(grindmark) gives three targets:
#   grindmark::grindmark  the shared library
#   grindmark::static     the static one
#   grindmark::off        only the header, with GRINDMARK_OFF defined
if(TARGET grindmark::grindmark)
    return()
endif()
get_filename_component(_grindmark_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(grindmark::grindmark SHARED IMPORTED)
set_target_properties(grindmark::grindmark PROPERTIES
    IMPORTED_LOCATION "${_grindmark_prefix}/lib/libgrindmark.so.0"
    IMPORTED_SONAME libgrindmark.so.0)

add_library(grindmark::static STATIC IMPORTED)
set_target_properties(grindmark::static PROPERTIES
    IMPORTED_LOCATION "${_grindmark_prefix}/lib/libgrindmark.a"
    INTERFACE_LINK_LIBRARIES "-pthread;${CMAKE_DL_LIBS}")

add_library(grindmark::off INTERFACE IMPORTED)
set_target_properties(grindmark::off PROPERTIES INTERFACE_COMPILE_DEFINITIONS GRINDMARK_OFF)

set_target_properties(grindmark::grindmark grindmark::static grindmark::off PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_grindmark_prefix}/include")
unset(_grindmark_prefix)

pkg_check_modules(FORMATS REQUIRED IMPORTED_TARGET zlib libzstd icu-uc jansson)
find_library(CSV_LIBRARY csv REQUIRED)
dibs_part(formats dibs_base PkgConfig::FORMATS ${CSV_LIBRARY})

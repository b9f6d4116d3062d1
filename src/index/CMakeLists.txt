pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET GLOBAL libxxhash)
dibs_part(index dibs_stores dibs_sets dibs_base PkgConfig::XXHASH)

dibs_part(benchmark dibs_checker dibs_import m)

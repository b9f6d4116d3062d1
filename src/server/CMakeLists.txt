dibs_part(server dibs_checker)

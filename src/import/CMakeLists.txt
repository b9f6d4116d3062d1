dibs_part(import dibs_checker)

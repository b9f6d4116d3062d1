dibs_part(checker dibs_index dibs_formats dibs_names)

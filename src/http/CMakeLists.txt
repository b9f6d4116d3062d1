pkg_check_modules(MHD libmicrohttpd>=0.9.75)
option(DIBS_HTTP "Build dibs serve, which needs libmicrohttpd" ${MHD_FOUND})
if(NOT DIBS_HTTP)
  return()
endif()

dibs_part(http dibs_server dibs_formats)
dibs_load_on_use(dibs_http MHD microhttpd 0.9.75)

install(FILES dibs.service DESTINATION lib/systemd/system)

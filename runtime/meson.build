runtime_sources = files('version.c')

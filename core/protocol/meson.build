protocol_sources = files('channel.c')

add_extension(_words tenure index.c module.c parse.c)

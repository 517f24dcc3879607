"""Compiling user code, random draws and the state index: the only place with pointers."""

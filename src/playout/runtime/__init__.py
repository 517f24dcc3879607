"""What kernels use: compiling and caching them, structs, random draws, encoded states and the simulator."""

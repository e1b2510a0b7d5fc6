// clang always includes this header of cuRAND, which a minimal toolkit lacks. The real one is found first.

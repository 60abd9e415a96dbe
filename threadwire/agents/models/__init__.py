"""Chat models: each turns a history into events, through one assembler."""

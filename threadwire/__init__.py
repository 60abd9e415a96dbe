"""Threadwire: a WebSocket-first gateway for LLM agents."""

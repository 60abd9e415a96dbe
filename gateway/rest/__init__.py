"""Agent Protocol's REST routes, as specified."""

from gateway.rest import agents, health, runs, store, streams, threads

ROUTES = [*streams.routes, *threads.routes, *runs.routes, *store.routes, *agents.routes, *health.routes]

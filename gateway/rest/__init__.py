"""Agent Protocol's REST routes, as specified."""

from gateway.rest import agents, health, runs, streams, threads

ROUTES = [*streams.routes, *threads.routes, *runs.routes, *agents.routes, *health.routes]

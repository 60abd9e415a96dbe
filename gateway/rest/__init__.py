"""Agent Protocol's REST routes, as specified."""

from gateway.rest import agents, health, runs, store, streams, threads, webhooks

ROUTES = [
    *streams.routes,
    *threads.routes,
    *runs.routes,
    *store.routes,
    *agents.routes,
    *webhooks.routes,
    *health.routes,
]

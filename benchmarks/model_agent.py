"""Native agents that ask provider.py, directly and through LiteLLM."""

import os

from threadwire import LiteLLMAgent, OpenAICompatibleModel

URL = os.environ["BENCHMARK_PROVIDER_URL"]

direct = LiteLLMAgent(OpenAICompatibleModel("paced", base_url=URL))
litellm = LiteLLMAgent("openai/paced", api_base=URL, api_key="none")

"""An agent on the model at `PROVIDER_URL`."""

import os

from threadwire import LiteLLMAgent, OpenAICompatibleModel

agent = LiteLLMAgent(OpenAICompatibleModel("small", base_url=os.environ["PROVIDER_URL"], api_key="ours", retries=0))

"""Lets an agent that speaks Anthropic messages, OpenAI responses or Gemini use a server that has only OpenAI chat.

This package is copied into the agent's sandbox and runs there, with the standard library and llm-rosetta alone.
The runner never imports it. It holds no key, is trusted no more than the agent, and also uses the gateway.
"""

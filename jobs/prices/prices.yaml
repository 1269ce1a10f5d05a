# MADE-UP PRICES, to show the format. Replace them with your own quotes.
note: made-up prices
currency: USD

# These hold for every item, and an item may override them.
lifetime_years: 4
utilisation: 70%
electricity: 0.15     # for a kWh
pue: 1.4
host_watts: 600       # a server without its GPUs

# Keep the items that your run has. A name needs only enough words to tell them apart.
hardware:
  - {name: A100, price: 12000}
  - {name: H100, price: 240000, per: server, devices: 8}
  - {name: L40S, hourly: 1.10}

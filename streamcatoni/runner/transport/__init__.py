"""The connection to the broker. Nothing else connects with aiomqtt or paho."""

"""What runs beside the demo, in threads of its first process: a witness, a SMART app, two feeds and a rota."""

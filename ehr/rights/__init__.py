"""What a patient may decide about their record, as verbs: consents and proxies. Each acts through the gate."""

// Starts Swagger UI. Its validator is off, since that would send the document's address to another site.
const docs = document.getElementById("docs");
SwaggerUIBundle({ domNode: docs, url: docs.dataset.url, docExpansion: "none", validatorUrl: null });

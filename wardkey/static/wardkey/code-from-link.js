// A link from an e-mail carries its code after the #. Move it into the form, and out of the address bar.
function takeCode() {
  if (/^#\w{4}(-\w{4}){3}$/.test(location.hash)) {
    document.getElementById("id_code").value = location.hash.slice(1);
    history.replaceState(null, "", location.pathname);
  }
}
takeCode();
addEventListener("hashchange", takeCode);

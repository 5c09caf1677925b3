<dataset><images><image file='a.jpg' width='9' height='9'>
<box top='1' left='2' width='3' height='4'><part name='0' x='1' y='2'/><part name='1' x='3' y='4'/></box>
</image></images></dataset>
